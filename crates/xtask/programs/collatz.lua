-- Computes, and allocates nothing: the Collatz sequences up to its argument.
local steps = 0
for n = 1, tonumber((...)) do
  while n > 1 do
    n = n % 2 == 0 and n // 2 or 3 * n + 1
    steps = steps + 1
  end
end
io.write(steps .. "\n")
