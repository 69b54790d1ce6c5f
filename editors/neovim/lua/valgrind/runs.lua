-- Turns `[tool] [target] [-- args]` into a run. The server knows the names.

local messages = require("valgrind.messages")
local server = require("valgrind.server")
local windows = require("valgrind.windows")

local M = {}

---@class valgrind.Run
---@field tool? string
---@field target? string
---@field args? string The server splits it into words, and no shell sees it.
---@field terminal? boolean
---@field keep? boolean
---@field tests? boolean
---@field gdb? boolean

---@return { uri: string }
local function here()
  return { uri = vim.uri_from_fname(windows.file()) }
end

---@param choices valgrind.Choices?
---@param kind "tools"|"targets"|"events"
---@return string[]
local function names(choices, kind)
  return vim.tbl_map(function(choice)
    return choice.name
  end, choices and choices[kind] or {})
end

---@param fixed valgrind.Run What the subcommand itself decides.
---@param call valgrind.Call
function M.start(fixed, call)
  local words = call.words
  if #words > (fixed.tool and 1 or 2) then
    return messages.complain("Too many words. The program's arguments go after --.")
  end
  local run = vim.tbl_extend("error", here(), fixed, { args = call.after_dashes })
  if fixed.tool or #words ~= 1 then
    run.tool, run.target = fixed.tool or words[1], words[#words]
    return server.execute("run", run)
  end
  server.request("valgrind/choices", here(), function(choices)
    run[vim.list_contains(names(choices, "tools"), words[1]) and "tool" or "target"] = words[1]
    server.execute("run", run)
  end)
end

-- Whoever runs it again has usually just edited something.
function M.again()
  vim.cmd("silent! wall")
  server.execute("rerun")
end

local last_arguments = ""

---@param call valgrind.Call
function M.with_arguments(call)
  local run = vim.tbl_extend("error", here(), { keep = true })
  ---@param args string?
  local function start(args)
    if args then
      last_arguments, run.args = args, args
      server.execute("run", run)
    end
  end
  if call.text ~= "" then
    start(#call.words == 0 and call.after_dashes or call.text)
  else
    vim.ui.input({ prompt = "Arguments: ", default = last_arguments, completion = "file" }, start)
  end
end

---@param kind "tools"|"targets"|"events"
---@return fun(before: string[]): string[]
function M.first_of(kind)
  return function(before)
    return #before == 0 and names(server.request_now("valgrind/choices", here()), kind) or {}
  end
end

---@param before string[]
---@return string[]
function M.tool_then_target(before)
  local choices = server.request_now("valgrind/choices", here())
  local tools, targets = names(choices, "tools"), names(choices, "targets")
  if #before == 0 then
    return vim.list_extend(tools, targets)
  end
  return #before == 1 and vim.list_contains(tools, before[1]) and targets or {}
end

return M
