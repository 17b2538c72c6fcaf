//! Routes that are learnt from a framework's patterns.
#![cfg(test)]

use std::rc::Rc;
use std::time::Instant;

use forebay_routes::{MAX_ROUTES, Pattern, RouteState, Routes};

struct Route {
    name: Rc<str>,
    has_requests: bool,
}

impl RouteState for Route {
    fn new(name: Rc<str>, _: Instant) -> Self {
        Self { name, has_requests: false }
    }

    fn has_requests(&self) -> bool {
        self.has_requests
    }
}

struct App(Routes<Route>, Instant);

impl App {
    fn new() -> Self {
        let now = Instant::now();
        Self(Routes::new(now), now)
    }

    fn find(&mut self, label: &str) -> String {
        let id = self.0.find(label, 0, self.1);
        self.0.get(id).unwrap().name.to_string()
    }

    /// A letter for each segment: `l` is literal, `v` variable, and `t` part of the tail.
    /// Returns the name that the request is counted under.
    fn serve(&mut self, label: &str, letters: &str) -> String {
        let pattern = Pattern {
            depth: letters.len() as u8,
            variables: letters.match_indices('v').map(|(place, _)| 1 << place).sum(),
            tail: letters.matches('t').count() as u8,
        };
        let id = self.0.find(label, 0, self.1);
        let guess = self.0.get(id).unwrap().name.clone();
        let name = self.0.handle_pattern(id, label, pattern, self.1);
        self.0.handle_served(id);
        name.unwrap_or(guess).to_string()
    }

    fn wants_pattern(&mut self, label: &str) -> bool {
        let id = self.0.find(label, 0, self.1);
        self.0.wants_pattern(id, label)
    }

    fn names_after_a_second(&mut self) -> Vec<String> {
        self.0.handle_second(self.1);
        let mut names: Vec<_> = self.0.iter().map(|route| route.name.to_string()).collect();
        names.sort();
        names
    }
}

#[test]
fn a_crawl_is_one_route_from_its_first_reply() {
    let mut app = App::new();

    assert_eq!(app.serve("GET /blog/first/", "lvl"), "GET /blog/{name}/");
    for number in 0..1000 {
        assert_eq!(app.find(&format!("GET /blog/post-{number}/")), "GET /blog/{name}/");
    }
    assert_eq!(app.names_after_a_second(), ["GET /blog/{name}/"]);
}

#[test]
fn a_slugs_route_stays_until_its_requests_have_ended() {
    let mut app = App::new();
    let early = app.0.find("GET /blog/early", 0, app.1);
    app.0.get_mut(early).unwrap().has_requests = true;
    app.serve("GET /blog/first", "lv");

    assert_eq!(app.names_after_a_second(), ["GET /blog/early", "GET /blog/{name}"]);
    app.0.get_mut(early).unwrap().has_requests = false;
    assert_eq!(app.names_after_a_second(), ["GET /blog/{name}"]);
}

#[test]
fn rare_literals_are_routes_of_their_own_even_beside_a_variable() {
    let mut app = App::new();
    app.serve("GET /blog/first", "lv");
    let labels = || (0..30).flat_map(|it| [format!("GET /blog/p{it}"), format!("GET /api/p{it}")]);

    labels().for_each(|label| assert_eq!(app.serve(&label, "ll"), label));
    app.names_after_a_second();

    labels().for_each(|label| assert_eq!(app.find(&label), label));
    assert_eq!(app.find("GET /blog/second"), "GET /blog/{name}");
    assert_eq!(app.find("GET /api/new"), "GET /api/new");
}

#[test]
fn only_a_label_that_may_be_a_hidden_literal_is_asked_about() {
    let mut app = App::new();
    app.serve("GET /blog/first", "lv");
    app.serve("GET /orders/1", "lv");

    let labels = ["GET /blog/search", "GET /blog/search", "GET /orders/2"];
    assert_eq!(labels.map(|label| app.wants_pattern(label)), [true, false, false]);
}

#[test]
fn a_literal_does_not_hide_a_variable_beside_it() {
    let mut app = App::new();
    app.serve("GET /users/me/settings", "lll");
    app.serve("GET /users/ada/posts", "lvl");

    assert_eq!(app.find("GET /users/me/posts"), "GET /users/{name}/posts");
    assert_eq!(app.serve("GET /users/17/posts", "lvl"), "GET /users/{n}/posts");
}

#[test]
fn a_tail_is_one_name_and_a_root_path_is_kept() {
    let mut app = App::new();
    app.serve("GET /root/blog/first", "lv");

    assert_eq!(app.serve("GET /root/files/a/b", "ltt"), "GET /root/files/{name}");
    for label in ["GET /root/files/17", "GET /root/files/", "GET /root/files/a/b/c/d/e/f/g/h/i/j"] {
        assert_eq!(app.find(label), "GET /root/files/{name}");
    }
    assert_eq!(app.find("GET /root/blog/a/b"), "GET /root/blog/a/b");
}

#[test]
fn a_pattern_that_catches_everything_leaves_the_guess() {
    let mut app = App::new();

    assert_eq!(app.serve("GET /about/team/", "ttt"), "GET /about/team/");
    assert_eq!(app.serve("GET /en/team/", "vtt"), "GET /en/team/");
    (0..30).for_each(|number| _ = app.serve(&format!("GET /news/n{number}/"), "ttt"));
    assert_eq!(app.find("GET /news/latest/"), "GET /news/{name}/");
}

#[test]
fn routes_follow_changed_patterns() {
    let mut app = App::new();
    app.serve("GET /blog/search", "ll");
    app.serve("GET /shop/hat", "lv");

    for _ in 0..3 {
        assert_eq!(app.serve("GET /blog/search", "lv"), "GET /blog/{name}");
        app.serve("GET /shop/hat", "tt");
    }

    assert_eq!(app.find("GET /blog/search"), "GET /blog/{name}");
    assert_eq!(app.find("GET /shop/hat"), "GET /shop/hat");
    assert!(!app.names_after_a_second().contains(&"GET /blog/search".into()));
}

#[test]
fn what_a_client_makes_up_teaches_nothing_false() {
    let mut app = App::new();

    assert_eq!(app.serve("XKCD /blog/a", "lv"), "OTHER /blog/{name}");
    app.serve("GET /files/a%2Fb", "ltt");
    app.serve("GET /x/files/a%2fb", "ltt");
    app.serve(&format!("GET /files/{}...", "a-".repeat(100)), "lvl");

    assert_eq!(app.find("ABCD /blog/b"), "OTHER /blog/{name}");
    assert_eq!(app.find("GET /x/y"), "GET /x/y");
}

#[test]
fn any_patterns_for_any_labels_make_a_bounded_table() {
    let mut app = App::new();
    for number in 0..5000_usize {
        let label = format!("GET {}", format!("/é{number}").repeat(number % 23));
        let [depth, tail] = [number % 29, number % 5].map(|it| it as u8);
        let pattern = Pattern { depth, variables: (number * 7919) as u16, tail };
        let id = app.0.find(&label, 0, app.1);
        app.0.handle_pattern(id, &label, pattern, app.1);
    }

    assert!(app.0.iter().count() <= MAX_ROUTES + 1);
}
