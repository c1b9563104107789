//! A real terminal: a tmux server of the test's own.

use testkit::prelude::*;

pub struct Terminal {
    pub server: Running,
}

/// Shows in the output of a test that fails.
struct LastScreen(String);

impl Drop for LastScreen {
    fn drop(&mut self) {
        println!("{}", self.0);
    }
}

impl Terminal {
    /// When the command ends, its code is shown and the terminal stays.
    pub fn open(system: System, command: Cmd) -> Terminal {
        let tmux = System::Linux.command("tmux").args(["-f", "/dev/null", "-S", "socket", "-D"]).env("LANG", "C.UTF-8");
        let mut server = tmux.spawn();
        let socket = server.dir.join("socket");
        server.wait_until("its socket", || socket.exists());
        let terminal = Terminal { server };

        let command = command.to_command();
        let variables =
            command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let words =
            [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.display().to_string());
        let script = match system {
            System::Linux => r#"env "$@"; echo "exit code $?"; read line"#,
            // Wine's console reads keys, but does not obey escape sequences, so those go around it.
            System::Windows => r#"{ env CLICOLOR_FORCE=1 "$@"; echo "exit code $?"; } | cat; read line"#,
        };
        let session = terminal.tmux("new-session -d -x 110 -y 30 sh -c").args([script, "sh"]);
        session.args(variables).args(words).run().exits(0);
        terminal
    }

    pub fn tmux(&self, words: &str) -> Cmd {
        System::Linux.command("tmux").args(["-u", "-S", "socket"]).args(words.split(' ')).dir(&self.server.dir)
    }

    pub fn press(&self, keys: &str) {
        self.tmux(&format!("send-keys {keys}")).run().exits(0);
    }

    /// Returns the screen once `condition` holds for it.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        let (capture, mut screen) = (self.tmux("capture-pane -p -J"), LastScreen(String::new()));
        self.server.wait_until(what, || {
            screen.0 = capture.clone().run().stdout;
            condition(&screen.0)
        });
        screen.0.clone()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }
}
