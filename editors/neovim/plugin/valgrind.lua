if vim.g.loaded_valgrind then
  return
end
vim.g.loaded_valgrind = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("The Valgrind plug-in needs Neovim 0.11 or newer.", vim.log.levels.WARN)
  return
end

vim.api.nvim_create_user_command("Valgrind", function(call)
  require("valgrind.command").run(call.fargs, call.args)
end, {
  desc = "Run Valgrind, or browse its results",
  nargs = "*",
  complete = function(lead, line, position)
    return require("valgrind.command").complete(lead, line:sub(1, position))
  end,
})

vim.lsp.enable("valgrind")
