"""How PostgreSQL and PgBouncer say that they are full.

libpq gives no SQLSTATE for a failed connection, so this goes by the text, which the server
translates by its `lc_messages`. Each line is a language: the server's limit, the reserved slots,
and a role's or a database's limit.
"""

_REFUSALS = (
    *("too many clients already", "remaining connection slots are", "too many connections for"),
    *("zu viele Verbindungen", "die verbleibenden Verbindungen sind"),
    *("demasiados clientes", "las conexiones restantes", "demasiadas conexiones para"),
    *("trop de clients sont", "emplacements de connexions restants", "trop de connexions pour"),
    *("troppi client", "rimanenti slot di connessione", "troppe connessioni"),
    *("クライアント数が多すぎます", "残りの接続スロット", "接続が多すぎます"),
    *("მეტისმეტად ბევრი კ", "ძალიან ბევრი კავშირი"),
    *("최대 동시 접속자 수를 초과", "남은 연결 슬롯은", "접속수를 초과"),
    *("слишком много клиентов", "оставшиеся слоты подключений", "слишком много подключений"),
    *("för många klienter", "resterande anslutningsslottar", "för många uppkopplingar"),
    *("забагато клієнтів", "слоти підключень, які залишились", "занадто багато підключень"),
    *("已经有太多的客户", "已保留的连接位置", "的连接太多了"),
    # PgBouncer, which then names the setting.
    "no more connections allowed",
)


def says_full(error: Exception) -> bool:
    text = str(error)
    return any(refusal in text for refusal in _REFUSALS)
