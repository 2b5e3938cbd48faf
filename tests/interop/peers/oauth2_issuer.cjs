// An OpenID issuer on oauth2-mock-server, at the port in its argument.
async function main() {
  const { OAuth2Server } = require("oauth2-mock-server");
  const port = Number(process.argv[2]);
  const server = new OAuth2Server();
  await server.issuer.keys.generate("RS256");
  // It would call itself localhost, which may be ::1.
  server.issuer.url = `http://127.0.0.1:${port}`;
  await server.start(port, "127.0.0.1");
}

main();
