local function fold(code)
  code.attributes["code-fold"] = "true"
  local names = pandoc.List()
  for keyword, name in ("\n" .. code.text):gmatch("\n(%l+) ([%w_]+)") do
    if keyword == "def" or keyword == "class" then names:insert(name) end
  end
  code.attributes["code-summary"] = #names > 0 and "The source of " .. table.concat(names, ", ") or "The module's imports"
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
function Table(wide)
  if FORMAT:match("html") then return pandoc.Div(wide, {class = "table-responsive"}) end
end

-- So does a wide figure, on a phone. styles.css needs the picture's own width for that.
function Image(figure)
  if FORMAT:match("html") then
    local _, bytes = pandoc.mediabag.fetch(figure.src)
    figure.attributes.style = ("--width: %dpx"):format(pandoc.image.size(bytes).width)
    return figure
  end
end
