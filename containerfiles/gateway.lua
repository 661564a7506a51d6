-- HAProxy hands a CONNECT on to a server, and has no rule of its own for answering one.
core.register_action("open_tunnel", { "tcp-req" }, function(txn)
  local target = txn.req:line():lower():match("^connect (%S+) ")
  repeat
    local length = #txn.req:line()
    txn.req:remove(0, length)
  until length <= 2
  txn:set_var("txn.target", target)
  txn:set_var("txn.host", target:match("^%[?(.-)%]?:%d+$"))
  txn.res:send("HTTP/1.1 200 Connection established\r\n\r\n")
end)

-- Tasks run once every socket is bound.
core.register_task(function()
  io.stdout:write("ready\n"):flush()
end)
