-- Keeps a buffer's hints, heat and lenses current.

local lenses = require("valgrind.lenses")
local server = require("valgrind.server")

local M = {}

local HINTS = vim.api.nvim_create_namespace("valgrind.hints")
local HEAT = vim.api.nvim_create_namespace("valgrind.heat")

-- The bar widens with the level, for those who cannot tell the colours apart.
local BARS = { [0] = "▎", "▌", "▊", "█" }
local BELOW_DIAGNOSTICS = 5

---@param buf integer
---@param hints lsp.InlayHint[]
local function draw_hints(buf, hints)
  vim.api.nvim_buf_clear_namespace(buf, HINTS, 0, -1)
  for _, hint in ipairs(hints) do
    vim.api.nvim_buf_set_extmark(buf, HINTS, hint.position.line, 0, {
      virt_text = { { " " }, { hint.label, "ValgrindHint" } },
      hl_mode = "combine",
      invalidate = true,
      strict = false,
    })
  end
end

---@param buf integer
---@param lines valgrind.Heat[]
local function draw_heat(buf, lines)
  vim.api.nvim_buf_clear_namespace(buf, HEAT, 0, -1)
  for _, heat in ipairs(lines) do
    local group = "ValgrindHeat" .. heat.level
    vim.api.nvim_buf_set_extmark(buf, HEAT, heat.line, 0, {
      sign_text = BARS[heat.level],
      sign_hl_group = group,
      number_hl_group = group,
      priority = BELOW_DIAGNOSTICS,
      invalidate = true,
      strict = false,
    })
  end
end

---@param client vim.lsp.Client
---@param buf integer
---@return boolean
local function is_served(client, buf)
  return vim.api.nvim_buf_is_loaded(buf) and client.attached_buffers[buf] ~= nil
end

---@param client vim.lsp.Client
---@param buf integer
function M.refresh(client, buf)
  if not is_served(client, buf) then
    return
  end
  local version = vim.lsp.util.buf_versions[buf]

  ---@param method string
  ---@param params table
  ---@param draw fun(buf: integer, answer: table[], client: vim.lsp.Client)
  local function fetch(method, params, draw)
    server.send(client, method, params, function(answer)
      -- After an edit these lines are wrong, and the edit brings a refresh of its own.
      if is_served(client, buf) and vim.lsp.util.buf_versions[buf] == version then
        draw(buf, answer or {}, client)
      end
    end, buf)
  end

  local document = { uri = vim.uri_from_bufnr(buf) }
  local whole = {
    start = { line = 0, character = 0 },
    ["end"] = { line = vim.api.nvim_buf_line_count(buf), character = 0 },
  }
  fetch("textDocument/inlayHint", { textDocument = document, range = whole }, draw_hints)
  fetch("valgrind/heat", document, draw_heat)
  fetch("textDocument/codeLens", { textDocument = document }, lenses.draw)
end

---@param client vim.lsp.Client
function M.refresh_all(client)
  for buf in pairs(client.attached_buffers) do
    M.refresh(client, buf)
    lenses.refresh_built_in(buf)
  end
end

---@param buf integer
function M.clear(buf)
  draw_hints(buf, {})
  draw_heat(buf, {})
  lenses.clear(buf)
end

return M
