-- The log: the commands that ran, what they printed, and each result's notes.

local windows = require("valgrind.windows")

local M = {}

local MAX_LINES = 20000

local buffer = windows.panel_buffer("output", function(buf)
  vim.api.nvim_create_autocmd("Syntax", {
    buffer = buf,
    command = [[syntax match Comment /^\$ .*/]],
  })
end)

---@param win integer
---@param buf integer
local function scroll_to_end(win, buf)
  vim.api.nvim_win_set_cursor(win, { vim.api.nvim_buf_line_count(buf), 0 })
end

---@param more { text: string }
function M.append(more)
  local buf = buffer()
  local count = vim.api.nvim_buf_line_count(buf)
  local following = vim.tbl_filter(function(win)
    return vim.api.nvim_win_get_cursor(win)[1] == count
  end, vim.fn.win_findbuf(buf))

  local unfinished = vim.api.nvim_buf_get_lines(buf, -2, -1, true)[1]
  windows.set_lines(buf, -2, -1, vim.split(unfinished .. more.text, "\n", { plain = true }))
  local excess = vim.api.nvim_buf_line_count(buf) - MAX_LINES
  if excess > 0 then
    windows.set_lines(buf, 0, excess, {})
  end
  for _, win in ipairs(following) do
    scroll_to_end(win, buf)
  end
end

function M.open()
  local buf = buffer()
  windows.show_panel(buf)
  scroll_to_end(0, buf)
end

return M
