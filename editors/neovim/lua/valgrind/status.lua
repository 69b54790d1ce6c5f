-- The server's last word on how things stand.

local messages = require("valgrind.messages")

local M = {}

---@type valgrind.Status
local current = { state = "idle", text = "", detail = {} }

---@param status valgrind.Status
function M.set(status)
  current = status
  vim.api.nvim_exec_autocmds("User", { pattern = "ValgrindStatus", modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

---@return valgrind.State
function M.state()
  return current.state
end

---@return string
function M.text()
  if current.state == "idle" and not current.live then
    return ""
  end
  local step = current.state == "running" and current.detail[1]
  local offer = current.live and " (:Valgrind check)" or ""
  return "Valgrind: " .. messages.one_line(step or current.text) .. offer
end

return M
