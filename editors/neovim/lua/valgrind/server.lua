-- The one server that serves all of Neovim's folders, and how to reach it.

local messages = require("valgrind.messages")
local root = require("valgrind.root")
local windows = require("valgrind.windows")

local M = {}

local NAME = "valgrind"
local COMPLETION_MILLISECONDS = 2000

M.HOW_TO_INSTALL = "Run `pipx install .` in the clone of valgrind-lsp, or see :help valgrind-setup."

---@type fun(client: vim.lsp.Client)[]
local waiting = {}

---@return vim.lsp.Client?
function M.client()
  return vim.iter(vim.lsp.get_clients({ name = NAME })):find(function(client)
    return not client:is_stopped()
  end)
end

---@return vim.lsp.Config
function M.config()
  return assert(vim.lsp.config[NAME])
end

---@return string? complaint
function M.is_missing()
  local cmd = M.config().cmd
  if type(cmd) == "table" and vim.fn.executable(cmd[1]) == 0 then
    return ("The server, %s, is not installed or not on PATH."):format(cmd[1])
  end
end

---@param client vim.lsp.Client
function M.ready(client)
  local actions = waiting
  waiting = {}
  for _, action in ipairs(actions) do
    action(client)
  end
end

function M.drop_waiting()
  waiting = {}
end

---@param client vim.lsp.Client
---@param action fun(client: vim.lsp.Client)
local function once_ready(client, action)
  if client.initialized then
    action(client)
  else
    table.insert(waiting, action)
  end
end

---@param client vim.lsp.Client
---@param path string
local function add_folder(client, path)
  local folder = { uri = vim.uri_from_fname(path), name = path }
  client.workspace_folders = client.workspace_folders or {}
  for _, known in ipairs(client.workspace_folders) do
    if known.uri == folder.uri then
      return
    end
  end
  table.insert(client.workspace_folders, folder)
  local event = { added = { folder }, removed = {} }
  client:notify("workspace/didChangeWorkspaceFolders", { event = event })
end

---A second folder joins the running server, so that there is one queue and one status.
---@param client vim.lsp.Client
---@param config vim.lsp.ClientConfig
---@return boolean
function M.reuse(client, config)
  if client.name ~= config.name or client:is_stopped() then
    return false
  end
  if config.root_dir then
    once_ready(client, function()
      add_folder(client, config.root_dir)
    end)
  end
  return true
end

---Starts the server if no source file has, as when a report is opened first.
---@param action fun(client: vim.lsp.Client)
local function with_client(action)
  local client = M.client()
  if not client then
    local missing = M.is_missing()
    if missing then
      return messages.complain(missing .. " " .. M.HOW_TO_INSTALL)
    end
    local config = vim.deepcopy(M.config())
    config.root_dir = root.of_file(windows.file())
    local id = vim.lsp.start(config, { attach = false, reuse_client = M.reuse })
    client = id and vim.lsp.get_client_by_id(id)
  end
  if client then
    once_ready(client, action)
  end
end

---@param client vim.lsp.Client
---@param method string
---@param params table
---@param on_answer fun(answer: any) Gets nil if the request failed.
---@param buf? integer Its edits are sent first.
function M.send(client, method, params, on_answer, buf)
  params = next(params) and params or vim.empty_dict()
  ---@diagnostic disable-next-line: param-type-mismatch
  client:request(method, params, function(failure, answer)
    if failure then
      messages.complain(("%s failed: %s"):format(method, failure.message))
    end
    on_answer(answer)
  end, buf)
end

---@param method string
---@param params table
---@param on_answer fun(answer: any) Gets nil if the request failed.
function M.request(method, params, on_answer)
  with_client(function(client)
    M.send(client, method, params, on_answer)
  end)
end

---For completion, which cannot wait for a callback.
---@param method string
---@param params table
---@return any answer Nil unless a running server answers soon.
function M.request_now(method, params)
  local answer, is_answered = nil, false
  local client = M.client()
  if client then
    M.send(client, method, params, function(result)
      answer, is_answered = result, true
    end)
    vim.wait(COMPLETION_MILLISECONDS, function()
      return is_answered
    end, 5)
  end
  return answer
end

---@param name string What follows `valgrind-lsp.`.
---@param argument? table
function M.execute(name, argument)
  local arguments = { argument and next(argument) and argument or vim.empty_dict() }
  local command = { command = "valgrind-lsp." .. name, arguments = arguments }
  M.request("workspace/executeCommand", command, function() end)
end

return M
