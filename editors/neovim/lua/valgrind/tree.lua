-- A buffer for browsing any of the server's views. It knows none of them by name.

local messages = require("valgrind.messages")
local outlines = require("valgrind.outline")
local server = require("valgrind.server")
local windows = require("valgrind.windows")

local M = {}

local COLOURS = vim.api.nvim_create_namespace("valgrind.tree")

-- A row with any other icon is drawn plainly.
---@type table<string, { sign?: string, group: string }>
local ICONS = {
  error = { sign = "E ", group = "DiagnosticError" },
  warning = { sign = "W ", group = "DiagnosticWarn" },
  information = { sign = "I ", group = "DiagnosticInfo" },
  hint = { sign = "H ", group = "DiagnosticHint" },
  hot = { group = "ValgrindHeat3" },
  file = { group = "Directory" },
  ["function"] = { group = "Function" },
  library = { group = "ValgrindTreeDetail" },
}

-- Details line up after labels as wide as this.
local ALIGNED_WIDTH = 48

---@type valgrind.Outline
local outline = { opened = {}, rows = {} }
---@type valgrind.Line[]
local shown = {}
local tree_buf = -1

---@param line valgrind.Line
---@return string margin
---@return string label
local function parts_of(line)
  local arrow = line.row.state == "leaf" and "  " or line.is_open and "▾ " or "▸ "
  local sign = vim.tbl_get(ICONS, line.row.icon, "sign") or ""
  -- A narrow window cuts the end of a row, so the share goes first.
  local share = line.row.share ~= "" and line.row.share .. " " or ""
  return ("  "):rep(line.depth) .. arrow, sign .. share .. messages.one_line(line.row.label)
end

---@param lines valgrind.Line[]
local function draw(lines)
  if not vim.api.nvim_buf_is_loaded(tree_buf) then
    return
  end
  shown = lines
  local texts, widths, column = {}, {}, 0
  for index, line in ipairs(lines) do
    local margin, label = parts_of(line)
    texts[index] = margin .. label
    widths[index] = vim.fn.strdisplaywidth(texts[index])
    column = math.max(column, math.min(widths[index], ALIGNED_WIDTH))
  end
  for index, line in ipairs(lines) do
    if line.row.description ~= "" then
      local gap = (" "):rep(math.max(column - widths[index], 0) + 2)
      texts[index] = texts[index] .. gap .. messages.one_line(line.row.description)
    end
  end
  if #lines == 0 then
    texts = { ("No %s to show yet."):format(messages.one_line(outline.view or "results")) }
  end
  windows.set_lines(tree_buf, 0, -1, texts)

  vim.api.nvim_buf_clear_namespace(tree_buf, COLOURS, 0, -1)
  for index, line in ipairs(lines) do
    local function colour(first, last, group)
      local look = { end_col = last, hl_group = group }
      vim.api.nvim_buf_set_extmark(tree_buf, COLOURS, index - 1, first, look)
    end
    local margin, label = parts_of(line)
    local group = line.depth == 0 and "ValgrindTreeView"
      or vim.tbl_get(ICONS, line.row.icon, "group")
    colour(0, #margin, "ValgrindTreeDetail")
    colour(#margin, #margin + #label, group)
    colour(#margin + #label, #texts[index], "ValgrindTreeDetail")
  end
end

---@param line valgrind.Line
local function toggle(line)
  outline.opened[line.key] = not line.is_open
  outlines.load(outline, draw)
end

---Asks for the row again, since edits may have moved its line since it was drawn.
---@param line valgrind.Line
local function go_to(line)
  local drawn, client = line.row, server.client()
  local location = drawn.location
  if not location or not client then
    return
  end
  local params = { parent = drawn.id:match("^(.*)/") }
  server.send(client, "valgrind/tree", params, function(rows)
    local row = vim.iter(rows or {}):find(function(each)
      return each.id == drawn.id
    end)
    windows.jump(row and row.location or location)
  end, vim.uri_to_bufnr(location.uri))
end

---@param line valgrind.Line
local function follow(line)
  if line.row.command then
    server.request("workspace/executeCommand", line.row.command, function() end)
  elseif line.row.location then
    go_to(line)
  else
    toggle(line)
  end
end

---@param line valgrind.Line
local function explain(line)
  if line.row.tooltip ~= "" then
    local text = vim.split(line.row.tooltip, "\n", { plain = true })
    vim.lsp.util.open_floating_preview(text, "markdown", { focus_id = "valgrind-tree" })
  end
end

function M.refresh()
  outline.rows = {}
  if #vim.fn.win_findbuf(tree_buf) > 0 then
    outlines.load(outline, draw)
  end
end

local buffer = windows.panel_buffer("tree", function(buf)
  ---@param key string
  ---@param act fun(line: valgrind.Line)
  ---@param description string
  local function map(key, act, description)
    vim.keymap.set("n", key, function()
      local line = shown[vim.fn.line(".")]
      if line then
        act(line)
      end
    end, { buffer = buf, nowait = true, desc = description })
  end
  map("<CR>", follow, "Go to this row's line, or show its snapshot")
  map("gd", go_to, "Go to this row's line")
  map("<Tab>", toggle, "Open or close this row")
  map("o", toggle, "Open or close this row")
  map("K", explain, "Explain this row")
  vim.api.nvim_create_autocmd("BufWinEnter", {
    buffer = buf,
    callback = function()
      vim.schedule(M.refresh)
    end,
  })
end)

---@param view? string
function M.open(view)
  outline.view, tree_buf = view, buffer()
  windows.show_panel(tree_buf)
  local options = vim.wo[0][0]
  options.wrap, options.cursorline = false, true
  options.winbar = "%#ValgrindTreeDetail#Enter: go to   Tab: open or close   K: explain   q: close"
  M.refresh()
end

---@return string[]
function M.views()
  return vim.tbl_map(function(row)
    return row.id
  end, server.request_now("valgrind/tree", {}) or {})
end

return M
