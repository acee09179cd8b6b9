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
