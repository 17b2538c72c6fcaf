use std::os::fd::AsFd;

use forebay_sys::{DatabaseCounts, DatabaseTable};

#[test]
fn counts_add_up_over_processes_until_they_exit() {
    let file = DatabaseTable::create().unwrap();
    let [worker, front] = [(); 2].map(|()| DatabaseTable::open(file.as_fd()).unwrap());
    let database = worker.find_or_add("db:5432").unwrap();
    assert_eq!(front.databases().count(), 0);
    database.set_name("db:5432");
    for (pid, ticket) in [(10, 7), (11, 9)] {
        let counts = DatabaseCounts { held: 3, waiting: 2, ticket, ..DatabaseCounts::default() };
        database.publish(worker.row_of(pid).unwrap(), counts);
    }

    let seen = front.databases().next().unwrap();
    let totals = seen.totals(9);
    assert_eq!((&*seen.name(), totals.held, totals.waiting, totals.ahead), ("db:5432", 6, 4, 1));

    front.clear_rows(|pid| pid == 10);
    assert_eq!((seen.totals(9).held, seen.totals(9).ahead), (3, 0));
    assert_eq!(worker.row_of(11), Some(1));
    assert_eq!(worker.row_of(12), Some(0));
}

#[test]
fn servers_and_their_names_are_bounded() {
    let table = DatabaseTable::open(DatabaseTable::create().unwrap().as_fd()).unwrap();
    let name = |number: usize| format!("{}{number}", "é".repeat(500));

    let added = (0..1000)
        .map(name)
        .filter_map(|it| table.find_or_add(&it).map(|new| new.set_name(&it)))
        .count();

    assert_eq!((added, table.databases().count()), (64, 64));
    assert!(table.find_or_add(&name(3)).is_some());
    assert!(table.databases().all(|it| it.name().len() <= 128));
}
