-- What we say in the message area.

local M = {}

local PREFIX = "Valgrind: "
local LEVELS = { vim.log.levels.ERROR, vim.log.levels.WARN }

-- The server has said something during this run that progress must not write over.
local is_holding = false

---@param text string
---@return string
function M.one_line(text)
  return (text:gsub("%c+", " "))
end

---@return boolean
function M.is_in_normal_mode()
  local mode = vim.api.nvim_get_mode().mode
  return mode == "n" or mode == "nt"
end

---@param text string
function M.say(text)
  vim.notify(PREFIX .. text)
end

---@param text string
function M.complain(text)
  vim.notify(PREFIX .. text, vim.log.levels.ERROR)
end

---@param params lsp.ShowMessageParams
function M.show(params)
  is_holding = true
  vim.cmd.redraw()
  vim.notify(PREFIX .. params.message, LEVELS[params.type] or vim.log.levels.INFO)
end

---@param text string
---@param width integer
---@return string
local function cut(text, width)
  if vim.fn.strdisplaywidth(text) <= width then
    return text
  end
  text = vim.fn.strcharpart(text, 0, width)
  while text ~= "" and vim.fn.strdisplaywidth(text) >= width do
    text = vim.fn.slice(text, 0, -1)
  end
  return text .. "…"
end

---One line that fits, since anything longer would ask the user to press Enter.
---@param progress { kind: string, message?: string }
function M.progress(progress)
  is_holding = is_holding and progress.kind ~= "begin"
  local is_wanted = vim.g.valgrind_progress ~= false and vim.g.valgrind_progress ~= 0
  local has_room = vim.o.cmdheight > 0 and M.is_in_normal_mode()
  if progress.message and is_wanted and has_room and not is_holding then
    vim.cmd.redraw()
    local line = cut(PREFIX .. M.one_line(progress.message), vim.v.echospace)
    vim.api.nvim_echo({ { line } }, false, {})
  end
end

return M
