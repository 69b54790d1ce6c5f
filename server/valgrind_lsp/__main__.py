from valgrind_lsp.cli.main import main

main()
