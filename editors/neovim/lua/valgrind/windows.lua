-- Our panels, and the window with the user's file that commands typed in a panel apply to.

local root = require("valgrind.root")

local M = {}

local PANEL_HEIGHT = 12

---The current window if it shows a file, else the previous one, else any.
---@return integer?
function M.source()
  local windows = { vim.api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr("#")) }
  return vim.iter(vim.list_extend(windows, vim.api.nvim_tabpage_list_wins(0))):find(function(win)
    return win ~= 0 and root.file_in(vim.api.nvim_win_get_buf(win)) ~= nil
  end)
end

---The file that a command is about. With none open, it stands for the current folder.
---@return string
function M.file()
  local win = M.source()
  return win and root.file_in(vim.api.nvim_win_get_buf(win))
    or vim.fs.joinpath(vim.fn.getcwd(), root.CONFIG_NAME)
end

---@param buf integer
function M.show_panel(buf)
  local shown = vim.fn.bufwinid(buf)
  if shown ~= -1 then
    return vim.api.nvim_set_current_win(shown)
  end
  local height = math.min(PANEL_HEIGHT, math.floor(vim.o.lines / 2))
  local win = vim.api.nvim_open_win(buf, true, { split = "below", win = -1, height = height })
  local options = vim.wo[win][0]
  options.number, options.relativenumber, options.signcolumn = false, false, "no"
  options.list, options.spell, options.winfixheight = false, false, true
end

---A read-only buffer, made anew if the user has deleted it.
---@param name string Its name is `valgrind://NAME`, and its file type `valgrind-NAME`.
---@param prepare? fun(buf: integer)
---@return fun(): integer
function M.panel_buffer(name, prepare)
  local buf = -1
  return function()
    if not vim.api.nvim_buf_is_loaded(buf) then
      local full_name = "valgrind://" .. name
      if vim.fn.bufexists(full_name) == 1 then
        vim.api.nvim_buf_delete(vim.fn.bufadd(full_name), { force = true })
      end
      buf = vim.api.nvim_create_buf(false, true)
      vim.api.nvim_buf_set_name(buf, full_name)
      vim.bo[buf].modifiable, vim.bo[buf].undolevels = false, -1
      vim.keymap.set("n", "q", "<C-w>q", { buffer = buf, nowait = true, desc = "Close" })
      if prepare then
        prepare(buf)
      end
      vim.bo[buf].filetype = "valgrind-" .. name
    end
    return buf
  end
end

---@param buf integer
---@param first integer
---@param last integer
---@param lines string[]
function M.set_lines(buf, first, last, lines)
  vim.bo[buf].modifiable = true
  vim.api.nvim_buf_set_lines(buf, first, last, false, lines)
  vim.bo[buf].modifiable = false
end

---@param location lsp.Location
function M.jump(location)
  local win = M.source()
  if win then
    vim.api.nvim_set_current_win(win)
  else
    vim.cmd("aboveleft new")
  end
  vim.lsp.util.show_document(location, "utf-8", { focus = true })
end

return M
