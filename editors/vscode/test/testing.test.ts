import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withWorkbench } from './workbench';

const files = {
  'CMakeLists.txt': `cmake_minimum_required(VERSION 3.16)
project(p CXX)
enable_testing()
add_executable(unit unit.cpp store.cpp)
target_link_libraries(unit gtest_main gtest)
add_test(NAME unit COMMAND unit)
`,
  'store.cpp': 'int stored() {\n    return *new int(1);\n}\n',
  'unit.cpp': `#include <gtest/gtest.h>
int stored();
TEST(Store, Leaks) { EXPECT_EQ(stored(), 1); }
TEST(Store, Passes) {}
`,
  'valgrind-lsp.toml': 'on_save = ["memcheck"]\n',
};

void test('the Testing view lists cases, and one with a finding is red and leads to its line', () =>
  withWorkbench('unit.cpp', { files }, async (code) => {
    const row = (label: string) =>
      code.page.locator(`.test-explorer .monaco-list-row[aria-label*="${label}"]`).first();
    await code.palette('Testing: Focus on Test Explorer View');
    await row('unit.cpp').locator('.monaco-tl-twistie').click();
    await row('Store.Passes').waitFor();
    assert.equal(await code.page.locator('.testing-run-glyph').count(), 0);

    await code.palette('Test: Run All Tests');
    await code.answer('uild');
    await code.status('1 finding').waitFor();
    await code.palette('Testing: Focus on Test Explorer View');
    await row('Store.Leaks (Failed').waitFor();
    await row('Store.Passes (Passed').waitFor();
    assert.equal(await code.page.getByText('older result').count(), 0);
    await row('Store.Leaks').click();
    await code.page.locator('.tab.active', { hasText: 'store.cpp' }).waitFor();
  }));
