// Told to use a proxy, Node 22 prints a warning in every process. Older ones refuse the flag that would turn it off.
const emit = process.emit;
process.emit = function (event, warning) {
  return !(event === "warning" && warning && warning.code === "UNDICI-EHPA") && emit.apply(this, arguments);
};
