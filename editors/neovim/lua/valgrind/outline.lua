-- The visible rows of the server's tree. Children are fetched only once their parent is open.

local server = require("valgrind.server")

local M = {}

---@class valgrind.Line
---@field row valgrind.Row
---@field key string Names the row by its labels, since its id changes when rows come and go.
---@field depth integer
---@field is_open boolean

---@class valgrind.Outline
---@field view? string Nil for every view.
---@field opened table<string, boolean> What the user has opened or closed, by key.
---@field rows table<string, valgrind.Row[]> The children fetched so far, by their parent's id.

local ROOT = ""

---@param outline valgrind.Outline
---@return valgrind.Line[] lines
---@return string[] missing The ids of open rows whose children have not been fetched.
local function flatten(outline)
  local lines, missing = {}, {}

  ---@param id string
  ---@param parent_key string
  ---@param depth integer
  local function visit(id, parent_key, depth)
    if not outline.rows[id] then
      return table.insert(missing, id)
    end
    local namesakes = {}
    for _, row in ipairs(outline.rows[id]) do
      if depth > 0 or not outline.view or row.id == outline.view then
        namesakes[row.label] = (namesakes[row.label] or 0) + 1
        local key = table.concat({ parent_key, row.label, namesakes[row.label] }, "\n")
        local is_open = outline.opened[key]
        if is_open == nil then
          is_open = row.state == "open" or row.id == outline.view
        end
        is_open = is_open and row.state ~= "leaf"
        table.insert(lines, { row = row, key = key, depth = depth, is_open = is_open })
        if is_open then
          visit(row.id, key, depth + 1)
        end
      end
    end
  end

  visit(ROOT, "", 0)
  return lines, missing
end

---@param outline valgrind.Outline
---@param on_lines fun(lines: valgrind.Line[]) Not called if `outline.rows` is replaced meanwhile.
function M.load(outline, on_lines)
  local lines, missing = flatten(outline)
  local client = server.client()
  if #missing == 0 or not client then
    return on_lines(lines)
  end
  local rows, awaited = outline.rows, #missing
  for _, id in ipairs(missing) do
    server.send(client, "valgrind/tree", { parent = id ~= ROOT and id or nil }, function(children)
      rows[id], awaited = children or {}, awaited - 1
      if awaited == 0 and outline.rows == rows then
        M.load(outline, on_lines)
      end
    end)
  end
end

return M
