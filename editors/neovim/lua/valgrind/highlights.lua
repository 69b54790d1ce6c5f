local M = {}

-- The groups of the built-in hints and lenses are too faint for figures in the default colours.
local LINKS = {
  ValgrindHint = "Comment",
  ValgrindLens = "Comment",
  ValgrindTreeView = "Title",
  ValgrindTreeDetail = "Comment",
}

-- From warm to hot: a true colour, and the nearest of 256.
local HEAT = {
  dark = { { "#a8a060", 143 }, { "#e5c040", 178 }, { "#ff9040", 208 }, { "#ff5f5f", 203 } },
  light = { { "#8a8450", 101 }, { "#a87c00", 136 }, { "#d75f00", 166 }, { "#d70000", 160 } },
}

function M.define()
  for name, link in pairs(LINKS) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
  for index, colour in ipairs(HEAT[vim.o.background]) do
    local look = { fg = colour[1], ctermfg = colour[2], default = true }
    vim.api.nvim_set_hl(0, "ValgrindHeat" .. index - 1, look)
  end
end

return M
