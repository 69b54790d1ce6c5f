-- What a user's configuration may call. Every other module is private.

local M = {}

---The state of the last run, for 'statusline'. Empty until something has run.
---@return string text With each `%` doubled.
function M.status()
  return (require("valgrind.status").text():gsub("%%", "%%%%"))
end

---@return valgrind.State
function M.state()
  return require("valgrind.status").state()
end

return M
