import threading

from alsrec._recommender.locking import ReadWriteLock


def test_readers_share_the_lock_and_a_writer_waits_for_them():
    lock, order = ReadWriteLock(), []

    def write():
        with lock.writing():
            order.append("write")

    writer = threading.Thread(target=write)
    with lock.reading(), lock.reading():
        writer.start()
        writer.join(0.05)
        order.append("read")
    writer.join()
    assert order == ["read", "write"]


def test_a_waiting_writer_goes_before_later_readers():
    lock, order = ReadWriteLock(), []

    def enter(name):
        with getattr(lock, name)():
            order.append(name)

    writer, reader = (threading.Thread(target=enter, args=[n]) for n in ("writing", "reading"))
    with lock.reading():
        writer.start()
        while not lock.reading().door.locked():
            writer.join(0.001)
        reader.start()
        reader.join(0.05)
    writer.join()
    reader.join()
    assert order == ["writing", "reading"]
