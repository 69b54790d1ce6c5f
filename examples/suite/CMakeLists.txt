cmake_minimum_required(VERSION 3.16)
project(text C)
enable_testing()

add_library(text text.c)

foreach(name count shout)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} text)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
