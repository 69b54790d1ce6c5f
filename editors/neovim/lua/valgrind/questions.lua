-- The server's questions, put when the keys that the user is typing cannot answer them.

local messages = require("valgrind.messages")

local M = {}

---@param action fun()
local function in_normal_mode(action)
  vim.schedule(function()
    if messages.is_in_normal_mode() then
      return action()
    end
    vim.api.nvim_create_autocmd("ModeChanged", {
      once = true,
      callback = function()
        in_normal_mode(action)
      end,
    })
  end)
end

---Neovim calls this in a coroutine, which waits here for the answer.
---@param question lsp.ShowMessageRequestParams
---@return lsp.MessageActionItem|vim.NIL
function M.ask(question)
  local asker = coroutine.running()
  local options = {
    prompt = question.message,
    kind = "lsp_message",
    format_item = function(action)
      return messages.one_line(action.title)
    end,
  }
  in_normal_mode(function()
    vim.cmd.redraw()
    -- Ctrl-C at the built-in prompt raises an error, and the server still needs its answer.
    local was_put = pcall(vim.ui.select, question.actions or {}, options, function(choice)
      coroutine.resume(asker, choice or vim.NIL)
    end)
    if not was_put then
      coroutine.resume(asker, vim.NIL)
    end
    vim.cmd.redraw()
  end)
  return coroutine.yield()
end

return M
