-- Rows from the server as quickfix lists.

local messages = require("valgrind.messages")
local server = require("valgrind.server")
local windows = require("valgrind.windows")

local M = {}

local TYPES = { error = "E", warning = "W", information = "I", hint = "N" }

---@param row valgrind.Row
---@return vim.quickfix.entry
local function item_for(row)
  if not row.location then
    return { text = messages.one_line(row.label .. "  " .. row.description), valid = false }
  end
  local range = row.location.range
  return {
    filename = vim.uri_to_fname(row.location.uri),
    lnum = range.start.line + 1,
    col = range.start.character + 1,
    text = messages.one_line(row.label),
    type = TYPES[row.icon],
  }
end

---@param title string
---@param if_empty string
---@return fun(rows?: valgrind.Row[])
local function list(title, if_empty)
  title = "Valgrind: " .. title
  return function(rows)
    local is_shown = vim.fn.getqflist({ title = 0 }).title == title
    local items = vim.tbl_map(item_for, rows or {})
    if #items > 0 or is_shown then
      vim.fn.setqflist({}, is_shown and "r" or " ", { title = title, items = items })
    end
    if #items > 0 then
      vim.cmd("botright copen")
    else
      messages.say(if_empty)
    end
  end
end

function M.findings()
  local show = list("findings", "There are no findings.")
  server.request("valgrind/tree", { parent = "findings" }, show)
end

function M.hot()
  local show = list("hottest lines", "There is no profile. Run :Valgrind profile.")
  server.request("valgrind/hotLines", {}, show)
end

function M.stack()
  local line = vim.api.nvim_win_get_cursor(windows.source() or 0)[1] - 1
  local place = { uri = vim.uri_from_fname(windows.file()), line = line }
  server.request("valgrind/story", place, list("stack", "There is no finding on this line."))
end

return M
