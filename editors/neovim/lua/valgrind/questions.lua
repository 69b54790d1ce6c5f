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

---Neovim calls a handler in a coroutine, which waits here for the answer.
---@param put fun(answer: fun(value: any))
---@return any
local function answer_to(put)
  local asker = coroutine.running()
  in_normal_mode(function()
    vim.cmd.redraw()
    -- Ctrl-C at the built-in prompt raises an error, and the server still needs its answer.
    local was_put = pcall(put, function(value)
      coroutine.resume(asker, value or vim.NIL)
    end)
    if not was_put then
      coroutine.resume(asker, vim.NIL)
    end
    vim.cmd.redraw()
  end)
  return coroutine.yield()
end

---@param question lsp.ShowMessageRequestParams
---@return lsp.MessageActionItem|vim.NIL
function M.ask(question)
  local options = {
    prompt = question.message,
    kind = "lsp_message",
    format_item = function(action)
      return messages.one_line(action.title)
    end,
  }
  return answer_to(function(answer)
    vim.ui.select(question.actions or {}, options, answer)
  end)
end

---@param question { prompt: string, value: string }
---@return string|vim.NIL
function M.ask_for_text(question)
  return answer_to(function(answer)
    vim.ui.input({ prompt = question.prompt .. " ", default = question.value }, answer)
  end)
end

return M
