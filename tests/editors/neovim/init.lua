-- A user who has clangd with its hints, and does no more for us than add the folder.
vim.opt.runtimepath:prepend(vim.env.PLUG_IN)

vim.lsp.config("clangd", { cmd = { vim.env.CLANGD }, filetypes = { "c" } })
vim.lsp.enable("clangd")
vim.lsp.inlay_hint.enable(true)
vim.diagnostic.config({ virtual_text = true })

vim.o.number = true
vim.o.swapfile = false
vim.o.statusline = "%t%=%{%v:lua.require'valgrind'.status()%} |"
