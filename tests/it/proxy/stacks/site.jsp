<%@ page session="false" import="java.nio.charset.*, java.nio.file.*, java.util.*" %><%
// Every servlet of the test shop. Requests for a webhook handler are marked, and noted if tollhook sent them.
if (config.getServletName().equals("hook") || "x".equals(request.getParameter("pay_hook"))) {
    response.setHeader("X-Reached", "yes");
    if (request.getHeader("X-Forwarded-For") != null) {
        String line = request.getRequestURI() + " " + request.getInputStream().readAllBytes().length + "\n";
        Path notes = Path.of(System.getProperty("catalina.base"), "reached");
        Files.writeString(notes, line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
} else if (request.getParameter("charsets") != null) {
    // Each name that Java knows, and whether it reads a key as ASCII does. 0x0F is a shift that some charsets drop.
    String key = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    for (Charset charset : Charset.availableCharsets().values()) {
        String read = new String((key + "\u000f").getBytes(StandardCharsets.US_ASCII), charset);
        List<String> names = new ArrayList<>(charset.aliases());
        names.add(charset.name());
        for (String name : names) {
            out.print(name + " " + (read.startsWith(key) && read.length() > key.length()) + "\n");
        }
    }
} else if (request.getParameter("visitor") != null) {
    out.print(request.getRemoteAddr() + " " + request.getScheme() + " " + request.getServerPort());
} else {
    out.print("page " + request.getParameter("note"));
}
%>
