from load import add_to_starlette
from mcp.server.mcpserver import MCPServer

tools = MCPServer("tools", log_level="WARNING")


@tools.tool()
def double(number: int) -> int:
    return 2 * number


app = add_to_starlette(tools.streamable_http_app())
