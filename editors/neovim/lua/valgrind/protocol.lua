---@meta
-- The shapes of the server's private `valgrind/...` messages.

---@alias valgrind.State
---| "idle"|"running"|"asking"|"clean"|"findings"|"partial"|"stale"|"cancelled"|"failed"

---@class valgrind.Status
---@field state valgrind.State
---@field text string
---@field detail string[]
---@field live? boolean A program runs that can be asked.

---@class valgrind.Row
---@field id string
---@field share string Such as "23%", or empty.
---@field label string
---@field description string
---@field tooltip string Markdown.
---@field icon string
---@field state "leaf"|"open"|"closed"
---@field location? lsp.Location
---@field command? { command: string, arguments: table[] } For the server to execute.

---@class valgrind.Heat
---@field line integer Counted from 0.
---@field level 0|1|2|3

---@class valgrind.Choice
---@field name string
---@field detail string

---@class valgrind.Choices
---@field tools valgrind.Choice[]
---@field targets valgrind.Choice[]
---@field events valgrind.Choice[]

---@class valgrind.Terminal
---@field name string
---@field command string[]
---@field cwd string
