// Preloaded into a server that has no setting for its address, so that it listens on loopback alone.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ready) {
  return listen.call(this, Number(port), "127.0.0.1", ready);
};
