-- A cell marked `classes: answer` is folded away, with its output.
function Div(cell)
  if cell.classes:includes("answer") then
    local open = pandoc.RawBlock("html", '<details class="answer"><summary>Answer</summary>')
    return {open, cell, pandoc.RawBlock("html", "</details>")}
  end
end

-- A wide table scrolls inside its own box.
function Table(table)
  if FORMAT:match("html") then return pandoc.Div(table, {class = "table-responsive"}) end
end
