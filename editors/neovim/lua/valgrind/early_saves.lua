-- Neovim tells a server of no write that came before it was ready. We tell ours afterwards.

local M = {}

---@param buf integer One that the server is about to attach to.
function M.watch(buf)
  if #vim.lsp.get_clients({ name = "valgrind", bufnr = buf }) > 0 then
    return
  end
  local group = vim.api.nvim_create_augroup("valgrind.early_saves." .. buf, {})
  local was_written = false
  vim.api.nvim_create_autocmd("BufWritePost", {
    group = group,
    buffer = buf,
    callback = function()
      was_written = true
    end,
  })
  vim.api.nvim_create_autocmd("LspAttach", {
    group = group,
    buffer = buf,
    callback = function(attached)
      local client = vim.lsp.get_client_by_id(attached.data.client_id)
      if not client or client.name ~= "valgrind" then
        return
      end
      vim.api.nvim_del_augroup_by_id(group)
      if was_written then
        client:notify("textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(buf) } })
      end
    end,
  })
end

return M
