local function fold(code)
  code.attributes["code-fold"] = "true"
  code.attributes["code-summary"] = "The source of " .. (code.text:match("^%l+ ([%w_]+)") or "this cell")
  return code
end

-- `classes: folded` folds a long exported cell, and `classes: answer` folds a cell with its output.
function Div(cell)
  if cell.classes:includes("folded") then return cell:walk({CodeBlock = fold}) end
  if cell.classes:includes("answer") then
    local open = pandoc.RawBlock("html", '<details class="answer"><summary>Answer</summary>')
    return {open, cell, pandoc.RawBlock("html", "</details>")}
  end
end

-- A wide table scrolls inside its own box.
function Table(table)
  if FORMAT:match("html") then return pandoc.Div(table, {class = "table-responsive"}) end
end
