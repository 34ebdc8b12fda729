"""Does a killed job end as an unbroken one does?"""
