-- A tour of the language and its libraries, which prints the same every time.

local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
print("tree", size(tree(10)))

local counts, words = {}, {}
for word in ("the quick brown fox jumps over the lazy dog and the fox naps"):gmatch("%a+") do
  if not counts[word] then words[#words + 1] = word end
  counts[word] = (counts[word] or 0) + 1
end
table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
table.insert(words, 2, table.remove(words))
print("words", table.concat(words, " "), select("#", table.unpack(words)))

print("strings", ("f(a(b)c)d"):match("%b()"), ("snake_case_name"):gsub("_(%l)", string.upper), ("ab"):rep(3, "-"):reverse())
print("format", ("%5d|%-5s|%.3f|%x|%q"):format(42, "ab", math.pi, 255, 'say "hi"'), ("hello"):find("l+"))
print("pack", string.unpack("<i2s1d", string.pack("<i2s1d", -2, "xyz", 0.5)))
print("utf8", utf8.len("h\u{e9}llo"), utf8.codepoint("\u{20ac}"), #utf8.char(0x1F600))
print("numbers", 7 // 2, -7 % 3, 2 ^ 10, 5 & 3 | 8 ~ 1, 1 << 40, math.tointeger(3.0), tonumber("z", 36), math.floor(2.7))

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__eq(a, b) return a.x == b.x and a.y == b.y end
function Vector.__lt(a, b) return a:length() < b:length() end
function Vector:__tostring() return ("(%g, %g)"):format(self.x, self.y) end
function Vector:length() return math.sqrt(self.x ^ 2 + self.y ^ 2) end
print("vectors", vector(1, 2) + vector(2, 2), vector(3, 4):length(), vector(1, 1) < vector(2, 2), vector(1, 1) == vector(1, 1))

local primes = coroutine.wrap(function()
  local found = {}
  for n = 2, math.maxinteger do
    for _, prime in ipairs(found) do
      if n % prime == 0 then goto composite end
    end
    found[#found + 1] = n
    coroutine.yield(n)
    ::composite::
  end
end)
local last
repeat last = primes() until last > 500
print("prime", last)

print("errors", select(2, pcall(error, { code = 7 })).code, pcall(load("local t = nil; return t.x", "=chunk")))
print("syntax", load("return 1 +", "=chunk"))
print("dump", load(string.dump(function(a, ...) return a * select("#", ...) end, true), "dumped", "b")(6, 1, 2, 3))

do
  local guard <close> = setmetatable({}, { __close = function() print("closed") end })
end
local cache = setmetatable({}, { __mode = "v" })
cache[1] = setmetatable({}, { __gc = function() print("collected") end })
collectgarbage()
collectgarbage("generational")
for i = 1, 2000 do cache[i % 10] = { tostring(i) } end
collectgarbage()
io.write("done ", tostring(next(cache)), "\n")
