-- Load for wrk: the request in the file that the argument names, again and again.
local bytes

function init(args)
  bytes = assert(io.open(args[1], "rb")):read("*a")
end

function request()
  return bytes
end
