-- Reads and completes the command line of `:Valgrind`.

local messages = require("valgrind.messages")
local subcommands = require("valgrind.subcommands")

local M = {}

---@return string[]
local function names()
  local all = vim.tbl_keys(subcommands)
  table.sort(all)
  return all
end

---@param words string[] As Neovim split them.
---@param typed string
function M.run(words, typed)
  local name = words[1]
  if not name then
    return vim.ui.select(names(), { prompt = "Valgrind" }, function(choice)
      if choice then
        vim.cmd.redraw()
        M.run({ choice }, choice)
      end
    end)
  end
  if not subcommands[name] then
    return messages.complain(("There is no subcommand %s. See :help :Valgrind."):format(name))
  end
  local dashes = vim.fn.index(words, "--")
  subcommands[name].run({
    text = typed:match("^%s*%S+%s*(.*)"),
    words = vim.list_slice(words, 2, dashes == -1 and #words or dashes),
    after_dashes = dashes ~= -1 and (typed:match("%s%-%-%s+(.*)") or "") or nil,
  })
end

---@param lead string The word being completed.
---@param line string The command line, up to the cursor.
---@return string[]
function M.complete(lead, line)
  local before = vim.api.nvim_parse_cmd(line:sub(1, #line - #lead), {}).args or {}
  local name = table.remove(before, 1)
  local complete = vim.tbl_get(subcommands, name or "", "complete")
  local candidates = name and {} or names()
  if complete and not vim.list_contains(before, "--") then
    candidates = complete(before, lead)
  end
  return vim
    .iter(candidates)
    :map(function(candidate)
      return vim.fn.escape(candidate, " \\")
    end)
    :filter(function(candidate)
      return vim.startswith(candidate, lead)
    end)
    :totable()
end

return M
