<%@ page session="false" import="java.nio.file.*" %><%
// Every servlet of the test shop. Requests for a webhook handler are marked, and noted if tollhook sent them.
if (config.getServletName().equals("hook") || "x".equals(request.getParameter("pay_hook"))) {
    response.setHeader("X-Reached", "yes");
    if (request.getHeader("X-Forwarded-For") != null) {
        String line = request.getRequestURI() + " " + request.getInputStream().readAllBytes().length + "\n";
        Path notes = Path.of(System.getProperty("catalina.base"), "reached");
        Files.writeString(notes, line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
} else {
    out.print("page " + request.getParameter("note"));
}
%>
