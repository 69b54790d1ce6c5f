-- The workspace of a file, by the same rule as the command line's.

local M = {}

M.CONFIG_NAME = "valgrind-lsp.toml"

local WRITABLE_BY_OTHERS = 2

---@param folder string
---@return boolean
local function is_shared(folder)
  local stat = vim.uv.fs_stat(folder)
  return not stat or bit.band(stat.mode, WRITABLE_BY_OTHERS) ~= 0
end

---@param folder string
---@return boolean
local function is_marked(folder)
  return vim.iter({ M.CONFIG_NAME, ".git" }):any(function(name)
    return vim.uv.fs_lstat(vim.fs.joinpath(folder, name)) ~= nil
  end)
end

---The nearest folder upward with a configuration or `.git`, else the file's own.
---@param file string
---@return string
function M.of_file(file)
  local start = vim.fs.dirname(file)
  for folder in vim.fs.parents(file) do
    -- Anyone could have planted a configuration in a folder such as /tmp.
    if folder ~= start and is_shared(folder) then
      break
    end
    if is_marked(folder) then
      return folder
    end
  end
  return start
end

---@param buf integer
---@return string? path Nil for a buffer that is not a local file.
function M.file_in(buf)
  local name = vim.api.nvim_buf_get_name(buf)
  return vim.bo[buf].buftype == "" and vim.startswith(name, "/") and name or nil
end

---@param buf integer
---@return string? root Nil for a buffer that the server has no use for.
function M.of_buffer(buf)
  local file = M.file_in(buf)
  if file and (vim.bo[buf].filetype ~= "toml" or vim.fs.basename(file) == M.CONFIG_NAME) then
    return M.of_file(file)
  end
end

return M
