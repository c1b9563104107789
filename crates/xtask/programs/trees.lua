-- Builds and drops binary trees, until it has made about as many allocations as its argument says.
local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end

local wanted, nodes, kept = tonumber((...)), 0, tree(14)
-- A leaf takes one allocation, and any other node three, as its array grows.
while nodes * 2 < wanted do
  for depth = 4, 14, 2 do nodes = nodes + size(tree(depth)) end
end
print(nodes, size(kept))
