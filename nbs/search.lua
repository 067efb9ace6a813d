-- Quarto's search leaves out the line under a page's title, and any table, list or command above its first heading.

local missed = {BulletList = true, OrderedList = true, CodeBlock = true, Table = true}

function Pandoc(doc)
  if not FORMAT:match("html") then return end
  for i, block in ipairs(doc.blocks) do
    if block.t == "Header" then break end
    if missed[block.t] then doc.blocks[i] = pandoc.Div(block, {class = "quarto-include-in-search-index"}) end
  end
  if doc.meta.description then
    doc.blocks:insert(1, pandoc.Div(pandoc.utils.stringify(doc.meta.description), {class = "d-none"}))
  end
  return doc
end
