-- Shows our code lenses without switching on those of every other server.

local M = {}

local LENSES = vim.api.nvim_create_namespace("valgrind.lenses")

---@param buf integer
---@return boolean
local function is_built_in_on(buf)
  return vim.lsp.codelens.is_enabled ~= nil and vim.lsp.codelens.is_enabled({ bufnr = buf })
end

---@param buf integer
function M.clear(buf)
  vim.api.nvim_buf_clear_namespace(buf, LENSES, 0, -1)
end

---Neovim does not scroll to show what is above the first line.
---@param buf integer
local function reveal_top(buf)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    vim.api.nvim_win_call(win, function()
      if vim.fn.line("w0") == 1 then
        vim.fn.winrestview({ topfill = 1 })
      end
    end)
  end
end

---@param buf integer
---@param lenses lsp.CodeLens[]
local function draw_above(buf, lenses)
  ---@type table<integer, string[]>
  local titles = {}
  for _, lens in ipairs(lenses) do
    local line = lens.range.start.line
    titles[line] = titles[line] or {}
    table.insert(titles[line], lens.command.title)
  end
  for line, on_line in pairs(titles) do
    local text = vim.api.nvim_buf_get_lines(buf, line, line + 1, false)[1] or ""
    local indent = (" "):rep(vim.fn.strdisplaywidth(text:match("^%s*")))
    vim.api.nvim_buf_set_extmark(buf, LENSES, line, 0, {
      virt_lines = { { { indent }, { table.concat(on_line, " | "), "ValgrindLens" } } },
      virt_lines_above = true,
      strict = false,
    })
  end
  if titles[0] then
    reveal_top(buf)
  end
end

---@param buf integer
---@param lenses lsp.CodeLens[]
---@param client vim.lsp.Client
function M.draw(buf, lenses, client)
  M.clear(buf)
  if vim.fn.has("nvim-0.12") == 0 then
    -- There, `vim.lsp.codelens.run` knows only the lenses that Neovim has drawn itself.
    local context = { bufnr = buf, client_id = client.id, method = "textDocument/codeLens" }
    vim.lsp.codelens.on_codelens(nil, lenses, context) ---@diagnostic disable-line: deprecated
  elseif not is_built_in_on(buf) then
    draw_above(buf, lenses)
  end
end

---Neovim 0.12 ignores a server's request to refresh once the buffer has been edited.
---@param buf integer
function M.refresh_built_in(buf)
  if vim.api.nvim_buf_is_loaded(buf) and is_built_in_on(buf) then
    vim.lsp.codelens.enable(false, { bufnr = buf })
    vim.lsp.codelens.enable(true, { bufnr = buf })
  end
end

return M
