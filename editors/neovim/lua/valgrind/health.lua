-- `:checkhealth valgrind`.

local server = require("valgrind.server")

local M = {}

local DOCTOR_MILLISECONDS = 60000

---@param cmd string[] What starts the server.
---@param folder? string Whose configuration is checked.
local function report_doctor(cmd, folder)
  local words = vim.tbl_filter(function(word)
    return word ~= "serve" and word ~= "--stdio"
  end, cmd)
  vim.list_extend(words, { "doctor", "--format", "json" })
  local chosen = vim.tbl_get(server.config(), "settings", "valgrind", "valgrindPath")
  vim.list_extend(words, chosen and { "--valgrind", chosen } or {})
  local ran = vim.system(words, { cwd = folder, text = true }):wait(DOCTOR_MILLISECONDS)
  local is_json, report = pcall(vim.json.decode, ran.stdout)
  if not is_json then
    return vim.health.error("`valgrind-lsp doctor` failed: " .. ran.stderr, server.HOW_TO_INSTALL)
  end
  for _, check in ipairs(report.checks) do
    local level = check.ok and "ok" or check.required and "error" or "warn"
    vim.health[level](("%s: %s"):format(check.name, check.detail))
  end
end

function M.check()
  vim.health.start("The server")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("The plug-in needs Neovim 0.11 or newer.")
  end
  local missing, cmd = server.is_missing(), server.config().cmd
  if missing then
    return vim.health.error(missing, server.HOW_TO_INSTALL)
  end
  local client = server.client()
  if client then
    vim.health.ok("Running, version " .. (vim.tbl_get(client, "server_info", "version") or "?"))
    for _, folder in ipairs(client.workspace_folders or {}) do
      vim.health.info("Workspace: " .. vim.uri_to_fname(folder.uri))
    end
  else
    vim.health.ok("Installed. It starts with the first source file.")
  end
  if type(cmd) == "table" then
    vim.health.start("What it needs")
    local folder = client and client.root_dir
    report_doctor(cmd, folder and vim.fn.isdirectory(folder) == 1 and folder or nil)
  end
end

return M
