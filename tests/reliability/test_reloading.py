from tests.support.daemon import Daemon


def test_a_reload_applies_every_change_or_none(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.config_file.write_text("[server]\npublic = true\n[scoring]\nplugin_timeout = 5")
        status, body = daemon.request("/api/reload", method="POST")
        assert (status, body["error"]) == (400, "scoring.plugin_timeout: changing it needs a restart")
        assert daemon.request("/api/targets", token=None)[0] == 401 and "Reloaded" not in daemon.log

        daemon.config_file.write_text("[server]\npublic = true")
        assert daemon.request("/api/reload", method="POST")[0] == 200
        assert daemon.request("/api/targets", token=None)[0] == 200
