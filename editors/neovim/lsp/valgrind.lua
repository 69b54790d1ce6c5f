-- Neovim reads this at start-up, so each module is loaded only once it is needed.

---@param module string
---@param name string
---@return lsp.Handler
local function handled_by(module, name)
  return function(_, params)
    return require("valgrind." .. module)[name](params)
  end
end

---@type vim.lsp.Config
return {
  cmd = { "valgrind-lsp" },
  filetypes = { "c", "cpp", "fortran", "rust", "toml" },
  capabilities = {
    experimental = { valgrind = true },
    -- Columns are then bytes, as in the quickfix list.
    general = { positionEncodings = { "utf-8" } },
    -- `valgrind/changed` says the same.
    workspace = { inlayHint = { refreshSupport = false }, codeLens = { refreshSupport = false } },
  },
  root_dir = function(buf, start)
    local root = require("valgrind.root").of_buffer(buf)
    if root then
      require("valgrind.early_saves").watch(buf)
      start(root)
    end
  end,
  reuse_client = function(client, config)
    return require("valgrind.server").reuse(client, config)
  end,
  on_init = function(client)
    require("valgrind.lifecycle").started(client)
  end,
  on_exit = vim.schedule_wrap(function()
    require("valgrind.lifecycle").ended()
  end),
  handlers = {
    ["valgrind/changed"] = handled_by("lifecycle", "changed"),
    ["valgrind/input"] = handled_by("questions", "ask_for_text"),
    ["valgrind/output"] = handled_by("output", "append"),
    ["valgrind/status"] = handled_by("status", "set"),
    ["valgrind/terminal"] = handled_by("terminal", "open"),
    ["window/showMessage"] = handled_by("messages", "show"),
    ["window/showMessageRequest"] = handled_by("questions", "ask"),
  },
}
