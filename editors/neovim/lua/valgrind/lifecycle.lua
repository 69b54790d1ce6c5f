-- Joins the server's start, news and end to the parts that draw.

local costs = require("valgrind.costs")
local highlights = require("valgrind.highlights")
local messages = require("valgrind.messages")
local server = require("valgrind.server")
local status = require("valgrind.status")
local tree = require("valgrind.tree")

local M = {}

---@param client vim.lsp.Client
function M.started(client)
  -- Neovim draws one server's hints in a buffer, and misplaces them if two answer. We draw ours.
  client.server_capabilities.inlayHintProvider = nil
  highlights.define()

  local group = vim.api.nvim_create_augroup("valgrind", {})
  vim.api.nvim_create_autocmd("ColorScheme", { group = group, callback = highlights.define })

  ---@param event string
  ---@param react fun(buf: integer, data: table)
  local function on(event, react)
    vim.api.nvim_create_autocmd(event, {
      group = group,
      callback = function(happened)
        if happened.data and happened.data.client_id == client.id then
          react(happened.buf, happened.data)
        end
      end,
    })
  end
  on("LspNotify", function(_, sent)
    if sent.method == "textDocument/didOpen" or sent.method == "textDocument/didChange" then
      costs.refresh(client, vim.uri_to_bufnr(sent.params.textDocument.uri))
    end
  end)
  on("LspDetach", costs.clear)
  on("LspProgress", function(_, progress)
    messages.progress(progress.params.value)
  end)

  server.ready(client)
end

---@param news { costs: boolean }
function M.changed(news)
  local client = server.client()
  if client and news.costs then
    costs.refresh_all(client)
  end
  tree.refresh()
end

function M.ended()
  -- After a restart, the old server may end later than the new one starts.
  if not server.client() then
    server.drop_waiting()
    status.set({ state = "idle", text = "", detail = {} })
    tree.refresh()
  end
end

return M
