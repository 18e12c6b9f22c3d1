module example.test/alone

go 1.26.0
