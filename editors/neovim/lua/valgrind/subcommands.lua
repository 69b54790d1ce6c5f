-- Every subcommand of `:Valgrind`.

local messages = require("valgrind.messages")
local output = require("valgrind.output")
local quickfix = require("valgrind.quickfix")
local runs = require("valgrind.runs")
local server = require("valgrind.server")
local tree = require("valgrind.tree")

---@class valgrind.Call What follows the subcommand's name.
---@field text string All of it, as typed.
---@field words string[] The words before `--`.
---@field after_dashes? string The text after `--`, as typed.

---@class valgrind.Subcommand
---@field run fun(call: valgrind.Call)
---@field complete? fun(before: string[], lead: string): string[]

---@param command string What follows `valgrind-lsp.`.
---@return valgrind.Subcommand
local function sends(command)
  return {
    run = function()
      server.execute(command)
    end,
  }
end

---@param fixed valgrind.Run
---@return valgrind.Subcommand
local function starts(fixed)
  return {
    run = function(call)
      runs.start(fixed, call)
    end,
    complete = fixed.tool and runs.first_of("targets") or runs.tool_then_target,
  }
end

---@param call valgrind.Call
local function open_report(call)
  if #call.words == 0 then
    return messages.complain("Name the report, as in :Valgrind open memcheck.xml")
  end
  local path = vim.fn.fnamemodify(table.concat(call.words, " "), ":p")
  server.execute("open", { uri = vim.uri_from_fname(path) })
end

local function show_report()
  server.request("valgrind/report", {}, function(report)
    if not report then
      return
    end
    local _, failure = vim.ui.open(report.path)
    if failure then
      messages.complain("No browser could be opened. The report is " .. report.path)
    end
  end)
end

---@param call valgrind.Call
local function choose_snapshot(call)
  if #call.words > 1 or not (call.words[1] or "0"):match("^%d+$") then
    return messages.complain("Give a snapshot's number, or none for the peak.")
  end
  server.execute("setSnapshot", { index = call.words[1] and tonumber(call.words[1]) })
end

---@type table<string, valgrind.Subcommand>
return {
  memory = starts({ tool = "memory" }),
  threads = starts({ tool = "threads" }),
  profile = starts({ tool = "profile" }),
  heap = starts({ tool = "heap" }),
  run = starts({}),
  terminal = starts({ terminal = true, keep = true }),
  tests = starts({ tests = true }),
  gdb = starts({ gdb = true }),
  args = { run = runs.with_arguments },
  rerun = { run = runs.again },
  check = sends("checkNow"),
  measure = sends("measureFromNow"),
  cancel = sends("cancel"),
  accept = sends("acceptFindings"),
  clear = sends("clear"),
  forget = sends("forget"),
  pin = sends("pin"),
  unpin = sends("unpin"),
  hints = sends("toggleHints"),
  reach = sends("toggleReach"),
  findings = { run = quickfix.findings },
  stack = { run = quickfix.stack },
  hot = { run = quickfix.hot },
  report = { run = show_report },
  snapshot = { run = choose_snapshot },
  output = { run = output.open },
  open = {
    run = open_report,
    complete = function(_, lead)
      return vim.fn.getcompletion((lead:gsub("\\ ", " ")), "file")
    end,
  },
  event = {
    run = function(call)
      server.execute("setEvent", { event = call.words[1] })
    end,
    complete = runs.first_of("events"),
  },
  tree = {
    run = function(call)
      tree.open(call.words[1])
    end,
    complete = function(before)
      return #before == 0 and tree.views() or {}
    end,
  },
}
