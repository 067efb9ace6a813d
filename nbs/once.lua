-- nbdev writes a signature for every public name. Where the page shows the code itself, keep only the anchor.

local function defined(cell)
  local names = pandoc.List()
  cell:walk({CodeBlock = function(code)
    for keyword, name in ("\n" .. code.text):gmatch("\n(%l+) ([%w_]+)") do
      if code.classes:includes("cell-code") and (keyword == "def" or keyword == "class") then names:insert(name) end
    end
  end})
  return names
end

local function heading(cell)
  local found
  if cell.t == "Div" then cell:walk({Header = function(header) found = header end}) end
  return found
end

function Pandoc(doc)
  local code, blocks = {}, doc.blocks
  for i, cell in ipairs(blocks) do
    for _, name in ipairs(defined(cell)) do code[name] = code[name] or i end
  end
  for i, cell in ipairs(blocks) do
    local header = heading(cell)
    local shown = header and code[pandoc.utils.stringify(header)]
    if shown then
      blocks[shown], blocks[i] = pandoc.Div(blocks[shown], {id = header.identifier}), pandoc.Plain({})
    end
  end
  return pandoc.Pandoc(blocks, doc.meta)
end

-- The project has no public address, so nbdev's "source" links would lead nowhere.
function Link(link)
  if link.target:find("blob/main/") then return {} end
end
