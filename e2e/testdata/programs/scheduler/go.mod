module example.test/scheduler

go 1.26.0
