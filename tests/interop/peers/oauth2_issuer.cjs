// An OpenID issuer on oauth2-mock-server, at the port in its argument. Each token has a `serial` number,
// and lives for the seconds in the request's field `lifetime`, if that is given.
async function main() {
  const { OAuth2Server } = require("oauth2-mock-server");
  const port = Number(process.argv[2]);
  const server = new OAuth2Server();
  await server.issuer.keys.generate("RS256");
  // It would call itself localhost, which may be ::1.
  server.issuer.url = `http://127.0.0.1:${port}`;
  let serial = 0;
  server.service.on("beforeTokenSigning", ({ payload }, request) => {
    payload.serial = ++serial;
    payload.exp = payload.iat + Number(request.body.lifetime ?? 3600);
  });
  server.service.on("beforeResponse", (response, request) => {
    response.body.expires_in = Number(request.body.lifetime ?? 3600);
  });
  await server.start(port, "127.0.0.1");
}

main();
