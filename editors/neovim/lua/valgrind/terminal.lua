-- The terminal in which the user types to a program that the server runs.

local windows = require("valgrind.windows")

local M = {}

local newest = -1

---@param buf integer
local function close(buf)
  if vim.api.nvim_buf_is_valid(buf) then
    vim.api.nvim_buf_delete(buf, { force = true })
  end
end

---@param terminal valgrind.Terminal
function M.open(terminal)
  close(newest) -- Runs take turns, so its run is over.
  local buf = vim.api.nvim_create_buf(false, true)
  newest = buf
  windows.show_panel(buf)
  vim.fn.jobstart(terminal.command, {
    term = true,
    cwd = terminal.cwd,
    on_exit = function()
      close(buf)
    end,
  })
  vim.api.nvim_buf_set_name(buf, "valgrind://terminal/" .. terminal.name)
  vim.cmd.startinsert()
end

return M
